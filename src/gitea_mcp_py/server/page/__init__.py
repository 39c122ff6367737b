"""The page in the user's browser, on which they allow or refuse a write."""
