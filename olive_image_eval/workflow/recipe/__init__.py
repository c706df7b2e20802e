"""`init --from`: an existing Olive workflow, with our data and our gate."""
