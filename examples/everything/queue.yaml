Parameters:
  Database: {Type: String}
  Password: {Type: String, NoEcho: true}

Resources:
  Orders:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${Database}-orders
  # In production this would be a secret of Secrets Manager.
  StoredPassword:
    Type: AWS::SSM::Parameter
    Properties:
      Name: /shop/database-password
      Type: String
      Value: !Ref Password

Outputs:
  Arn:
    Value: !GetAtt Orders.Arn
