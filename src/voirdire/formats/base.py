from voirdire.formats.containers.file import InputFile as InputFile  # fmt: skip  # isort: skip  # SHIM
