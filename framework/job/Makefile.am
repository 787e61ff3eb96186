# Job files, parameters and plugin loading.
