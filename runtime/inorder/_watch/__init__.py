"""`inorder watch`: keeps commands ready for any agent, behind a socket."""
