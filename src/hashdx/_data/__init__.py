"""The one adapter: everything that reads or writes the slots of an AnnData or a MuData."""
