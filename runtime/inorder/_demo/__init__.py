"""A scripted agent that fixes a small project, serially and then with inorder."""
