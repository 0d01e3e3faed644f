"""What every route needs: bodies, replies, errors, deadlines and the API key."""
