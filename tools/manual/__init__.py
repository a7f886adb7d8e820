"""What makes and checks the manual."""
