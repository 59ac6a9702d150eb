from inorder._cli import main

main()
