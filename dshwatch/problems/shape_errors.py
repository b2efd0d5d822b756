"""The harness's words for a row that is not in the shape of its format."""


def shape_error(version: int, kind: str, place: str, how: str, form: str, value: object) -> str:
    return ""
