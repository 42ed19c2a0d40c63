import pytest


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a new file, and return its path."""

    def save(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def refusal():
    """The cause that a reader gives for a file, checked to be one line that names the file."""

    def refusal(read, path, **options):
        with pytest.raises(ValueError) as caught:
            read(path, **options)
        message = str(caught.value)
        assert message.startswith(f"{path}: ") and message.isprintable()
        return message.removeprefix(f"{path}: ")

    return refusal
