conda_tools "moto=5.1.22 flask flask-cors" moto_server
