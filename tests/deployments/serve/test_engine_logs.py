import logging
import subprocess
import sys

import pytest

from callgate_deployments.serve.engine_logs import relayed_output
from callgate_deployments.serve.status_messages import without_traceback

# The lines that matter of a worker that ran out of memory, in the form in which vLLM prints them.
ERROR = "ERROR 01-02 03:04:05 [executor.py:9]"
OUT_OF_MEMORY = f"""\
(EngineCore pid=7) {ERROR} ImportError: harmless, and before the failure
(Worker_TP0 pid=8) {ERROR} WorkerProc failed to start.
(Worker_TP0 pid=8) {ERROR}     raise ValueError(message)
(Worker_TP0 pid=8) {ERROR} torch.OutOfMemoryError: CUDA out of memory.
\x1b[0;36m(Worker_TP1 pid=9)\x1b[0m {ERROR} torch.OutOfMemoryError: CUDA out of memory.
(EngineCore pid=7) Exception: WorkerProc initialization failed. See stack trace for root cause.
"""


def load(output):
    with relayed_output():
        subprocess.run([sys.executable, "-c", f"print({output!r})"])
        raise RuntimeError("Engine core initialization failed. See root cause above.")


def test_a_failure_names_what_a_child_process_printed_and_its_lines_are_logged(caplog):
    with pytest.raises(RuntimeError) as error:
        load(OUT_OF_MEMORY + "(EngineCore pid=7) INFO done")
    assert (
        str(error.value) == "The engine did not start.\ntorch.OutOfMemoryError: CUDA out of memory."
    )
    assert [record.levelno for record in caplog.records] == [logging.ERROR] * 5 + [logging.INFO] * 2


def test_a_failure_with_no_printed_cause_stays_as_it_is():
    with pytest.raises(RuntimeError, match="Engine core initialization failed"):
        load("Killed")


def test_serves_handler_outlives_a_new_logging_configuration():
    """In a process of its own, since that closes every handler."""
    code = """
import logging.config, logging.handlers
from callgate_deployments.serve.engine_logs import relayed_output
handler = logging.handlers.MemoryHandler(1, target=logging.NullHandler())
logging.getLogger("ray.serve").addHandler(handler)
with relayed_output():
    logging.config.dictConfig({"version": 1})
    closed = handler.target is None
print(closed, handler.target is None)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True False\n"


def test_serves_frames_are_left_out_of_its_message():
    frame = '  File "replica.py", line 1, in initialize\n    await start()\n          ^^^^^^^\n'
    message = (
        f"It failed. Error:\nray::Replica\n{frame}{frame}"
        f"RuntimeError: Traceback:\n{frame}ValueError: One.\nTwo.\n"
    )
    assert without_traceback(message) == "It failed. Error:\nValueError: One.\nTwo."
    assert without_traceback("Slow.\nVery.") == "Slow.\nVery."
