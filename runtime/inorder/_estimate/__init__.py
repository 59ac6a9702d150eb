"""Would inorder help? An answer from logs alone, with nothing executed."""
