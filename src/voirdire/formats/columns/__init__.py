"""From cells to roles: which of a user's columns is the prompt, the verdict, the label and so on."""
