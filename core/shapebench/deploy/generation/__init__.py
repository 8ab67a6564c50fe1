"""Running a decoder token by token: the one loop, whether it is timed, checked or deployed."""
