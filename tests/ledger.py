"""A model of a destination that honours idempotency keys, `supersedes` and retractions."""

import json


def build_ledger(posts):
    """Return the records that are booked after `posts`, by document id."""
    records = {post.key: json.loads(post.body) for post in posts}.values()
    superseded_ids = [record["supersedes"] for record in records if record["supersedes"]]
    assert len(superseded_ids) == len(set(superseded_ids)), "a document was superseded twice"
    return {
        record["id"]: record
        for record in records
        if record["id"] not in superseded_ids and not record.get("retracted")
    }
