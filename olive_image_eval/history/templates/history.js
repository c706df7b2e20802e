// Every page has a script, and this one has nothing for it to do.
