# The file layer: the only caller of HDF5.
