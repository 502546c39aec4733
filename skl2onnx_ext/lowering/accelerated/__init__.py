"""`trees="accelerated"`: each forest is a call of a model-local function that the accelerator library can replace."""
