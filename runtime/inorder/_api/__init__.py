"""What users hold: `Executor` and `Shell`. `engine` puts the lower layers together for them."""
