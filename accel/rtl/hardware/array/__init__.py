"""The matrix product: loaders -> feeder -> lanes -> drain -> writer, joined by `datapath`."""
