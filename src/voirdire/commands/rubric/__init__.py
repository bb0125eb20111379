"""Writing, comparing and linting rubrics."""
