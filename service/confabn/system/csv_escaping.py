"""Prevents spreadsheets from evaluating user-supplied CSV cells as formulas."""

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r", "\n", "＝", "＋", "－", "＠")


def escape_cell(cell: str, prefix: str = "'") -> str:
    """Prepend `prefix` to a formula-like cell. With `./`, a relative path stays valid."""
    return prefix + cell if cell.lstrip(" ").startswith(_FORMULA_PREFIXES) else cell


def unescape_cell(cell: str, prefix: str = "'") -> str:
    """The inverse of `escape_cell`."""
    if cell.startswith(prefix) and escape_cell(text := cell.removeprefix(prefix), prefix) == cell:
        return text
    return cell
