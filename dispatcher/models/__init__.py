"""Wire formats, one to a file, and the transport that carries them."""
