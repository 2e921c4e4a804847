conda_tools "postgresql=18.6" postgres initdb psql
