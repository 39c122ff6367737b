"""A throwaway real Gitea, for the tests, the sandbox and the benchmark."""
