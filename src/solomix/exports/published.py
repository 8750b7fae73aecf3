"""Keep the names of the user's folders, and the secrets in URLs, out of what an export says of its sounds."""

import hashlib
import json
import re

# A clip from outside its manifest's folder has its whole path in its id. Before the path may come "file:",
# in the name of a recording, and the position of its source.
FOLDER = re.compile(r"^((?:file:)?(?:\d+:)*)((?:[A-Za-z]:)?[/\\](?:.*[/\\])?)")
URL_LOGIN, URL_QUERY = re.compile(r"(?<=://)[^/@]*@"), re.compile(r"\?.*")


def published(name: str) -> str:
    """An id or a path, with a hash for its absolute folder. Different files keep different names."""
    if "; " in name:  # the recordings of a mixture that is read as a clip
        return "; ".join(map(published, name.split("; ")))
    if "://" in name:
        return URL_QUERY.sub(lambda found: f"?{_hash(found[0])}", URL_LOGIN.sub("", name))
    return FOLDER.sub(lambda found: f"{found[1]}{_hash(found[2])}/", name)


def published_recipe(recipe: str) -> str:
    """A recipe names its clips, and any files of impulse responses."""

    def cleaned(fields: dict[str, object]) -> dict[str, object]:
        names = {key: value for key, value in fields.items() if key not in ("caption", "query")}
        return fields | {key: published(value) for key, value in names.items() if isinstance(value, str)}

    return json.dumps(json.loads(recipe, object_hook=cleaned))


def _hash(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=5).hexdigest()
