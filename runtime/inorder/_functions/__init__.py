"""Python functions as calls, and the HTTP resources that they may read early."""
