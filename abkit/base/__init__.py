"""What every wing shares: errors, options, text, pure statistics and the console."""

VERSION = "1.2.0"
