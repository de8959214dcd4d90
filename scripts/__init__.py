"""The drivegen command: one thin file a subcommand."""
