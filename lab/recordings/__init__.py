"""Records what a real server answers during a test, so that the test can run again without that server.

A recording has numbered steps: the test's own requests and git commands, and the product's writes. The product's reads
are not steps. They are looked up by request and by the last step that was done, so their order and number are free.
"""
