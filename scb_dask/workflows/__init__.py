"""One module for each command, which joins the parts and submits the tasks, and the steps that they share."""
