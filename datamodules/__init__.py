"""What a drive is, where it comes from and how it is stored."""
