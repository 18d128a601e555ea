import time

import pytest

from confabn.errors import GradingError
from confabn.server.auth import TokenStore

OLD_TOKEN, NEW_TOKEN = "the-old-secret-token", "a-new-and-secret-token"


@pytest.fixture
def rewrite_token_file(tmp_path, monkeypatch):
    """A function that writes the file, advances the clock, and returns the accepted tokens."""
    (path := tmp_path / "tokens").write_text(OLD_TOKEN)
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    tokens = TokenStore(path)

    def is_accepted(token):
        try:
            tokens.authenticate(f"Bearer {token}")
        except GradingError:
            return False
        return True

    def rewrite_file(text, seconds):
        path.unlink() if text is None else path.write_text(text)
        for _ in range(1 + 2 * seconds):
            tokens.refresh()
            now[0] += 0.5
        return list(filter(is_accepted, ["", NEW_TOKEN[:1], NEW_TOKEN[:12], NEW_TOKEN, OLD_TOKEN]))

    return rewrite_file


def test_complete_file_is_applied_once_stable(rewrite_token_file):
    assert rewrite_token_file(f"{NEW_TOKEN}\n", 0) == [OLD_TOKEN]
    assert rewrite_token_file(f"{NEW_TOKEN}\n", 1) == [NEW_TOKEN]


def test_unterminated_last_line_must_be_stable_for_longer(rewrite_token_file):
    assert rewrite_token_file(NEW_TOKEN[:12], 5) == [OLD_TOKEN]
    assert rewrite_token_file(NEW_TOKEN, 11) == [NEW_TOKEN]


@pytest.mark.parametrize("text", [NEW_TOKEN[:1], "", "# robots\n", None])
def test_truncated_or_empty_file_is_ignored_and_logged(rewrite_token_file, caplog, text):
    assert rewrite_token_file(text, 60) == [OLD_TOKEN]
    assert caplog.text.count("previous tokens remain valid") == 1
