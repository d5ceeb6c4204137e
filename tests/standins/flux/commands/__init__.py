"""The subcommands of `flux`. Each is a function `(flux, args) -> exit code or None`."""
