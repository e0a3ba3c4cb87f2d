"""The built-in operator rules. Adding one is adding a row to a table in one of these modules."""

from . import comparisons, domains, indices, shape_operands, signals, tabular, text
from .table import Rule

RULES: dict[tuple[str, str, int], Rule] = {
    (domain, op_type, operand): rule
    for module in (comparisons, domains, indices, shape_operands, signals, tabular, text)
    for names, operands, rule in module.ROWS
    for domain, _, op_type in (name.rpartition(":") for name in names.split())
    for operand in operands
}
"""By domain, operator and operand."""
