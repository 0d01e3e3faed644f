"""What runs behind the routes: engines, queues, worker processes and metrics."""
