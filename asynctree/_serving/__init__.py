"""`asynctree serve`: a search behind OpenAI's chat API. It needs the `serve` extra."""

KEY_VARIABLE = "ASYNCTREE_API_KEY"
