"""What the tests of the Python package share."""


class Awaited:
    """Calls an object of `rustbloom.asyncio` as if it were a blocking one."""

    def __init__(self, runner, inner):
        self.runner, self.inner = runner, inner

    def __getattr__(self, name):
        return lambda *args, **options: self.runner.run(getattr(self.inner, name)(*args, **options))
