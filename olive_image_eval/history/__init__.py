"""`history`: one page that shows the runs of many releases side by side."""
