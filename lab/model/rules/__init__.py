"""The rules, in a module for each part of a repository. Importing one adds its rules to `Rule.all`."""

from lab.model.rule import Rule
from lab.model.rules import api, code, issues, publishing, pulls

__all__ = ["RULES", "api", "code", "issues", "publishing", "pulls"]

RULES = Rule.all
