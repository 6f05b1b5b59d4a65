"""The desktop windows of terminal programs: finding, raising and opening them."""
