"""Run the `mailroom` command, then print its storage and SQL call counts as one line of JSON."""

import json
import sys
from collections import Counter

from azure.core.pipeline.transport import RequestsTransport
from sqlalchemy import Engine, event

from pipeline.cli.main import main
from pipeline.database.prepared import PreparedStatement

calls = []
original_send = RequestsTransport.send
original_execute = PreparedStatement._execute_on_sqlite


def count_and_send(transport, request, **options):
    calls.append("Storage calls")
    if request.method == "POST" and "/messages" in request.url:
        calls.append("  of which queue messages sent")
    elif request.method == "PUT" and "/messages" not in request.url:
        calls.append("  of which blob writes")
    return original_send(transport, request, **options)


@event.listens_for(Engine, "before_cursor_execute")
def count_statement(*_):
    calls.append("SQL statements")


def count_and_execute(*arguments):
    count_statement()
    return original_execute(*arguments)


@event.listens_for(Engine, "commit")
def count_commit(_):
    calls.append("SQL write transactions")


RequestsTransport.send = count_and_send
PreparedStatement._execute_on_sqlite = count_and_execute
exit_status = main(sys.argv[1:])
print(json.dumps(Counter(calls)))
sys.exit(exit_status)
