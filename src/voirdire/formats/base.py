from voirdire.formats.containers.file import InputFile as InputFile  # noqa  # fmt: skip  # isort: skip  # SHIM
