"""The catalogue: typed codes, each with its policy, and the findings that carry them."""
