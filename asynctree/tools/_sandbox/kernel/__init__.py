"""What runs on the far side of the sandbox.

The kernel is a process of its own, which imports this folder as `kernel`. The library never
imports it, and it imports nothing from the library.
"""
