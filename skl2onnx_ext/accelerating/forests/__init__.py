"""The passes that hand the trees of a file to the library, whichever converter or release wrote them."""
