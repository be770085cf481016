"""Runs service calls in other threads, so that the executor goes on taking scans."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.task import Future

from panogs_ros.errors import InputError
from panogs_ros.msg import Result
from panogs_ros.nodes.session import NoMapError
from panogs_ros.nodes.worker import log_failure


class NotConfiguredError(Exception):
    """The lifecycle node has no settings and no models yet."""


def serve(node: Node, kind: Any, name: str, handle: Callable[[Any, Any], None], thread: ThreadPoolExecutor) -> None:
    """Offers a service whose `handle(request, response)` runs in `thread`. An exception becomes a result code."""

    async def answer(request: Any, response: Any) -> Any:
        done = Future()

        def work() -> None:
            response.result = _outcome(lambda: handle(request, response))
            done.set_result(None)
            node.executor.wake()

        thread.submit(work)
        await done
        return response

    node.create_service(kind, f"~/{name}", answer, callback_group=ReentrantCallbackGroup())


def _outcome(work: Callable[[], None]) -> Result:
    try:
        work()
    except InputError as error:
        return Result(code=Result.BAD_REQUEST, message=str(error))
    except NoMapError:
        return Result(code=Result.NO_MAP, message="Nothing has been mapped or loaded yet. The status topic says why.")
    except NotConfiguredError:
        return Result(code=Result.NOT_CONFIGURED, message="Configure the node first, or start it with autostart:=true.")
    except OSError as error:
        return Result(code=Result.FILE_ERROR, message=str(error))
    except Exception as error:
        return Result(code=Result.FAILED, message=log_failure(error))
    return Result(code=Result.SUCCESS)
