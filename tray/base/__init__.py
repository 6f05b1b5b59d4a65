"""What every other package stands on: errors, text, files, locks and processes."""
