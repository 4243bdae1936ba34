"""What strategies are made of: one run, and the steps, rewards and votes that fill its tree.

The names here are those that your own strategy or reward needs.
"""

from .._calls.call import Call
from .run import Ask, Run
from .steps import Branch, finish
from .task import Task

__all__ = ["Ask", "Branch", "Call", "Run", "Task", "finish"]
