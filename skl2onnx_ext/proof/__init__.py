"""The path under which release 0.1.0 pickled its reports. The code is in `verification`."""
