"""One tree's money, iterations and slots. Nothing here knows HTTP or a wire format."""
