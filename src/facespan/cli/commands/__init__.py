"""The subcommands, one module for each topic."""
